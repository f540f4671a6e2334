import { absentAuth, absentChannel } from "./absent.js";

/** Not supported. */
export const teamsChannel = absentChannel("teamsChannel");
export const defaultTeamsAuth = absentAuth;
