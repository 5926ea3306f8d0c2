if (!window.motiwReady) {
  window.motiwReady = true;
  const natural = new Intl.Collator(undefined, { numeric: true });

  const sortBy = (header) => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // blanks go last
      const difference = a.dataset.value - b.dataset.value;
      return sign * (Number.isNaN(difference) ? natural.compare(a.textContent, b.textContent) : difference);
    });
    body.append(...rows);
  };

  for (const type of ["click", "keydown"]) {
    document.addEventListener(type, (event) => {
      if (event.target.matches?.(".motiw th") && (type === "click" || event.key === "Enter")) sortBy(event.target);
    });
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches?.(".motiw td a")) document.querySelector(target.hash).closest("details").open = true;
  });

  document.addEventListener("input", ({ target }) => {
    const slider = target.closest(".motiw .slider");
    if (!slider) return;
    const pictures = slider.querySelectorAll("img");
    pictures.forEach((picture, index) => (picture.hidden = index !== target.valueAsNumber));
    slider.querySelector("output").textContent = pictures[target.valueAsNumber].alt;
  });
}
