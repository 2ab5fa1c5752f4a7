export {
  IdentityServiceService as IDENTITY_SERVICE,
  type CertifyRequest,
  type CertifyResponse,
} from '../generated/entente/v1/identity.js';
export * from './certificates.js';
export * from './enrolment.js';
export * from './invite.js';
export * from './keys.js';
export * from './proof.js';
