// What a column's name says of it. "Patient ID", "patient_id" and "PatientId" all have the words "patient" and "id".

const PERSON =
  'patient|pat|pt|subject|subj|person|participant|respondent|individual|donor|customer|cust|client|member|user|student|employee|borrower|applicant|account|household|family';
const IDENTIFIER = 'id|sid|pid|uid|uuid|guid|eid|mrn|ssn|identifier';
// These also name measurements, as in "body mass index".
const NUMBERING = 'no|nr|num|number|#|key|index|idx|row|serial';

function wordsOf(name: string): string {
  const words = name.replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2').match(/[\p{L}#]+/gu) ?? [];
  return words.join(' ').toLowerCase();
}

const matching = (pattern: string): ((name: string) => boolean) => {
  const expression = new RegExp(pattern);
  return (name) => expression.test(wordsOf(name));
};

export const namesPerson = matching(
  `^(${PERSON})$|(^| )((${PERSON}|u ?sub) ?(j?id|${IDENTIFIER}|no|nr|nbr|num|number|#|key|code|name|ref)|mrn|ssn|pid|(nhs|medical record) (no|number))$`,
);
/** Sure even with few values, which a `family` of four or a `client_id` that names the party has too. */
export const surelyNamesPerson = matching(
  '^(patient|participant)$|(^| )((patient|subject|participant|person) ?(id|no|nr|number|name)|u ?sub ?jid|mrn)$',
);
export const namesIdentifier = matching(`(^| )(${IDENTIFIER})$`);
export const namesCode = matching(`(^| )(${IDENTIFIER}|code|zip|zipcode|postcode)$`);
export const namesNumbering = matching(`(^| )(${NUMBERING})$`);
