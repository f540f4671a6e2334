export const REPOS = ["acme/shop"];
export const CHANNEL = "#eng";
export const HOUR = 9;
export const TIME_ZONE = "UTC";
