import { absentAuth, absentChannel } from "./absent.js";

/** Not supported. */
export const gitlabChannel = absentChannel("gitlabChannel");
export const defaultGitLabAuth = absentAuth;
