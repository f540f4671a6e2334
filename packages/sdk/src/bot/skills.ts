import { define } from "./definition.js";

export interface SkillDefinition {
  /** All that the model knows of the skill until it reads it. */
  description: string;
  markdown: string;
  /** Text by path, beside the skill's `SKILL.md`. */
  files?: Record<string, string>;
}

export function defineSkill(skill: SkillDefinition): SkillDefinition {
  return define("skill", skill);
}
