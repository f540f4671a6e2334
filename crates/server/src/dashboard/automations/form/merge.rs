//! Joins two edits that began from the same revision.

use serde_json::Value;

use super::Definition;

pub(in crate::dashboard) struct Merged {
    pub definition: Definition,
    /// The keys that both have changed, each in a way of their own. They have `mine`'s values.
    pub contested: Vec<String>,
}

pub(in crate::dashboard) fn merge(
    base: &Definition,
    mine: &Definition,
    theirs: &Definition,
) -> Merged {
    let mut merged = Merged { definition: Definition::new(), contested: Vec::new() };
    let mut keys: Vec<_> = mine.keys().chain(theirs.keys()).collect();
    keys.sort();
    keys.dedup();
    for key in keys {
        let sides = [base.get(key), mine.get(key), theirs.get(key)];
        let value = match sides {
            [base, mine, theirs] if mine == base => theirs.cloned(),
            [base, mine, theirs] if theirs == base || theirs == mine => mine.cloned(),
            _ if key == "budget" => {
                let table = |side: Option<&Value>| side.and_then(Value::as_object).cloned();
                let [base, mine, theirs] = sides.map(|side| table(side).unwrap_or_default());
                let Merged { definition, contested } = merge(&base, &mine, &theirs);
                merged.contested.extend(contested.iter().map(|below| format!("{key}.{below}")));
                Some(definition.into())
            }
            [_, mine, _] => {
                merged.contested.push(key.clone());
                mine.cloned()
            }
        };
        merged.definition.extend(value.map(|value| (key.clone(), value)));
    }
    merged
}
