export const searchWorkflow = defineModelWorkflow({
  name: 'search',
  plan: planSearch,
  open: openSearch,
  server: searchServer,
  ...searchParty,
});
