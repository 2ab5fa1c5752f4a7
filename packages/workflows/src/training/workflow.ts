export const trainingWorkflow = defineModelWorkflow({
  name: 'train',
  plan: planJob,
  open: (setup, plan) => openModelRun(setup, plan, openOrigin),
  server: trainingServer,
  ...trainingParty,
});
