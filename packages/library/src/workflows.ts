export { z } from 'zod';
export {
  defineTask,
  type AnswerTask,
  type Disclosure,
  type PartyContext,
  type PartyTask,
  type PartyWorkflow,
  type SumTask,
  type TaskRequest,
} from '#client';
export type { TaskSpec, WorkflowIdentity } from '#protocol';
export { defineWorkflow, type WorkflowContext, type WorkflowPlugin, type WorkflowQuestion } from '#workflows';
