// What CSS cannot do, since it depends on whether the content fits.
(() => {
  const SMALLEST = 0.65; // of an equation's size. Below it, scrolling is easier than reading.
  const all = (selector) => [...document.querySelectorAll(`.bd-article :is(${selector})`)];
  const overflows = (box) => box.scrollWidth > box.clientWidth + 1;

  function shrinkEquations() {
    for (const equation of all("div.math")) equation.style.fontSize = "";
    for (const equation of all("div.math").filter(overflows)) {
      const scale = (0.98 * equation.clientWidth) / equation.scrollWidth;
      equation.style.fontSize = `${Math.max(scale, SMALLEST)}em`;
    }
  }

  // Phones hide their scroll bars, so a table that goes on looks as if it ended.
  function markScrolling() {
    for (const hint of all(".scroll-hint")) hint.remove();
    const boxes = all("pre, div.math, .pst-scrollable-table-container, .cell_output .text_html");
    for (const box of boxes.filter(overflows)) {
      box.insertAdjacentHTML("beforebegin", '<p class="scroll-hint">Scroll for more →</p>');
    }
  }

  function fit() {
    shrinkEquations();
    markScrolling();
  }

  addEventListener("load", () => document.fonts.ready.then(fit));
  addEventListener("resize", fit);
  document.addEventListener("toggle", fit, true); // an exercise's solution is unfolded
})();
