/** Shamir's scheme over bytes has this many distinct shares. */
export const MOST_SECURE_PARTIES = 255;
