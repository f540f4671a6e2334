import { absentAuth, absentChannel } from "./absent.js";

/** Not supported. */
export const pagerdutyChannel = absentChannel("pagerdutyChannel");
export const defaultPagerDutyAuth = absentAuth;
