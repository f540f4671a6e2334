import { absentAuth, absentChannel } from "./absent.js";

/** Not supported. */
export const bitbucketChannel = absentChannel("bitbucketChannel");
export const defaultBitbucketAuth = absentAuth;
