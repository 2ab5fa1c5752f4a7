export const evaluationWorkflow = defineModelWorkflow({
  name: 'evaluate',
  plan: planEvaluation,
  open: (setup, plan) => openModelRun(setup, plan, openOrigin),
  server: evaluationServer,
  ...evaluationParty,
});
