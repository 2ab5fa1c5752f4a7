import { whatLeavesTables } from '#workflows';

/** The page is written by hand, but for the two tables, which follow from the workflows' `discloses`. */
export function whatLeavesPage(text) {
  const { clear, sums } = whatLeavesTables();
  return Object.entries({ 'In the clear': clear, 'As sums': sums }).reduce((page, [heading, table]) => {
    const place = new RegExp(`(^## ${heading}\\n[^|]*)(?:^\\|.*\\n)+`, 'm');
    if (!place.test(page)) throw new Error(`docs/what-leaves.md has no table under "${heading}". Put one back.`);
    return page.replace(place, (_, before) => `${before}${table}\n`);
  }, text);
}
