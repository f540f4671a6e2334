import { githubChannel } from "@drover/sdk/channels/github";
import { onChange, onVerdict } from "../lib/events.js";

export default githubChannel({
  onPullRequest: onChange,
  onReview: onVerdict,
  // Otherwise a mention would start a turn.
  onComment: () => null,
  // The review says it all.
  deliverReplies: false,
});
