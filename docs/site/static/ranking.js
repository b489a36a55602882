// Sphinx scores a page by the best of the query's words alone, so most pages tie, and are listed
// by title. Here every word counts, a rare one for more, and the manual comes before the rest.
(() => {
  if (DOCUMENTATION_OPTIONS.pagename !== "search") return;
  // A summary is fetched, which a page opened from a file may not do.
  if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;

  const SECTIONS = [
    [/^docs\/(?!maintainers|bibliography|index)/, 1],
    [/^notebooks/, 0.7],
    [/^reference/, 0.6],
    [/./, 0.5],
  ];
  const query = new URLSearchParams(location.search).get("q") ?? "";
  const stemmer = new Stemmer();
  const stems = (text) =>
    splitQuery(text.toLowerCase())
      .filter((word) => !stopwords.has(word))
      .map((word) => stemmer.stemWord(word));
  const pagesWith = (stem, terms) => (Object.hasOwn(terms, stem) ? [terms[stem]].flat() : []);

  // From 0 to 1, by whether the query's words are in the page's name, its title or its headings.
  function relevance(page) {
    const { docnames, titles, terms, titleterms } = Search._index;
    const number = docnames.indexOf(page);
    let [found, possible] = [0, 0];
    for (const stem of stems(query)) {
      const rarity = Math.log(1 + docnames.length / (1 + pagesWith(stem, terms).length));
      const inName = stems(page.split("/").pop()).includes(stem);
      const inTitle = stems(titles[number]).includes(stem);
      const inHeading = pagesWith(stem, titleterms).includes(number);
      found += rarity * (inName ? 1 : inTitle ? 0.8 : inHeading ? 0.4 : 0);
      possible += rarity;
    }
    return found / (possible || 1);
  }

  Scorer.score = ([page, title, , , score, , kind]) => {
    const [, weight] = SECTIONS.find(([pattern]) => pattern.test(page));
    if (kind === "text") return weight * (10 + 20 * relevance(page));
    if (kind === "title") return weight * (10 + score);
    // Whoever types a function's or a class's whole name wants its page.
    const isNamed = title === page.split("/").pop() && title.endsWith(`.${query.trim()}`);
    return isNamed ? 100 : score;
  };
})();
