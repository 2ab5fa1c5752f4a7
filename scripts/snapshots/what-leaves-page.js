// The manual's tables of what leaves a party. They follow from the built-in workflows' disclosures.
import { whatLeavesTables } from '#workflows';

/** The page with the first table under each of two headings replaced. The rest of it is written by hand. */
export function whatLeavesPage(page) {
  const { clear, sums } = whatLeavesTables();
  return withTable(withTable(page, 'In the clear', clear), 'As sums', sums);
}

function withTable(page, heading, table) {
  const place = new RegExp(`(^## ${heading}\\n(?:(?![|#]).*\\n)*)(?:\\|.*\\n)+`, 'm');
  if (!place.test(page)) throw new Error(`docs/what-leaves.md has no table under "## ${heading}".`);
  return page.replace(place, (_, before) => `${before}${table}\n`);
}
