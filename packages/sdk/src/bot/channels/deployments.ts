import { absentAuth, absentChannel } from "./absent.js";

/** Not supported. */
export const deploymentsChannel = absentChannel("deploymentsChannel");
export const defaultDeploymentsAuth = absentAuth;
