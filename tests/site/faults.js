// What a reader would find wrong with the open page at its present width, as [kind, detail] pairs.
(async () => {
  const SMALLEST_EQUATION = 11; // pixels
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const article = document.querySelector("article") ?? document.querySelector("main");
  const faults = [];
  const report = (kind, detail) => faults.push([kind, detail.replace(/\s+/g, " ").slice(0, 90)]);
  const describe = (element) => `<${element.localName}> ${element.alt ?? element.textContent}`;
  const overflows = (box) => box.scrollWidth > box.clientWidth + 1;

  for (const folded of all("details", article)) folded.open = true;
  await document.fonts.ready;
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { data, parentElement } = texts.currentNode;
    const isTex = /\\[a-zA-Z]{2,}|\\[([]|\$\$|\$[^\s\d$][^$]*\$|[_^]\{/.test(data);
    if (isTex && !parentElement.closest("pre, code, script, style")) report("raw TeX", data);
  }

  for (const picture of all("img")) {
    if (!picture.naturalWidth) report("broken picture", picture.getAttribute("src"));
    // Sphinx gives a picture with no description its file's name.
    if (!/\S\s+\S/.test(picture.alt)) report("no alt text", picture.getAttribute("src"));
  }
  for (const font of document.fonts) {
    if (font.status === "error") report("broken font", font.family);
  }
  for (const equation of all("math", article)) {
    const size = parseFloat(getComputedStyle(equation).fontSize);
    if (size < SMALLEST_EQUATION) report("tiny equation", describe(equation));
  }

  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) report("page overflows", `to ${page.scrollWidth} px`);

  // Judged by the text, and not by the classes that the site gave it.
  const isFigure = (cell) => /\d|NaN/.test(cell.textContent);
  const isAligned = (line) => /\S {2,}[^\s#]|[─━│┃]|-{8}/.test(line.textContent);
  function isTableOfFigures(box) {
    const cells = all("td + td, th + td", box);
    if (cells.length) return cells.filter(isFigure).length >= cells.length / 2;
    const wide = [...box.children].filter(overflows);
    return box.localName === "pre" && wide.length > 0 && wide.every(isAligned);
  }
  const spills = (box) => overflows(box) && getComputedStyle(box).overflowX === "visible";
  const innermostWide = (box) => all("*", box).findLast(spills) ?? box;
  const saysSo = (box) => /scroll/i.test(box.previousElementSibling?.innerText ?? "");

  for (const box of [article, ...all(":not(math *, pre *)", article)]) {
    const isWide = overflows(box);
    if (!box.clientWidth || !(isWide || box.scrollHeight > box.clientHeight + 2)) continue;
    const { overflowX, overflowY } = getComputedStyle(box);
    if (!isWide) {
      if (overflowY !== "visible") report("cut off", describe(box));
    } else if (overflowX === "visible") {
      if (box === article) report("cut off", describe(innermostWide(box)));
    } else if (!["auto", "scroll"].includes(overflowX)) report("cut off", describe(box));
    else if (!isTableOfFigures(box)) report("scrolls sideways", describe(box));
    else if (!saysSo(box)) report("scrolls unseen", describe(box));
  }
  return faults;
})();
