// Search: keeps the branches that hold a match, with the way to them and all that follows from them.
const search = document.getElementById("search");

function filter(branch, query, isUnderMatch) {
  const matches = (row) => query !== "" && `${row.textContent} ${row.title}`.toLowerCase().includes(query);
  const inner = branch.querySelectorAll(":scope > .branch");
  const rows = ":scope > .frame, :scope > .source > .frame" + (inner.length ? "" : ", :scope > summary");
  let found = false;
  for (const row of branch.querySelectorAll(rows)) found = row.classList.toggle("match", matches(row)) || found;
  const keepsAll = isUnderMatch || found;
  for (const child of inner) found = filter(child, query, keepsAll) || found;
  branch.hidden = query !== "" && !found && !isUnderMatch;
  if (found) branch.open = true;
  return found;
}

function update() {
  const query = search.value.trim().toLowerCase();
  const found = [...document.querySelectorAll("main > .branch")].map((root) => filter(root, query, false));
  document.getElementById("nothing").hidden = query === "" || found.includes(true);
}

search.addEventListener("input", update);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
// A link that ends in `#name` opens the page with that search.
search.value = decodeURIComponent(location.hash.slice(1));
update();
