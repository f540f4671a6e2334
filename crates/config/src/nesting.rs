//! Bounds how deeply TOML nests.
//!
//! The parser limits brackets and the parts of a key, but each by itself. Together they make
//! thousands of levels, which overflow the stack.

use std::mem::take;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("it is nested more than {MAX_DEPTH} deep")]
pub struct TooDeep {
    pub offset: usize,
}

/// Call it before parsing.
pub fn check_toml_depth(text: &str) -> Result<(), TooDeep> {
    // The depths of the latest table's header, and of each open bracket, with what closes it.
    let (mut header, mut open) = (0, Vec::<(usize, TokenKind)>::new());
    let (mut dots, mut is_value) = (0, false);
    for token in Source::new(text).lex() {
        let around = open.last().map_or(header, |it| it.0);
        match token.kind() {
            TokenKind::Dot => dots += 1,
            TokenKind::Equals => is_value = true,
            TokenKind::LeftSquareBracket if !is_value => header = 0,
            TokenKind::RightSquareBracket if !is_value => header += take(&mut dots) + 1,
            TokenKind::LeftSquareBracket => {
                open.push((around + take(&mut dots) + 1, TokenKind::RightSquareBracket));
            }
            TokenKind::LeftCurlyBracket => {
                open.push((around + take(&mut dots) + 1, TokenKind::RightCurlyBracket));
            }
            kind if open.last().is_some_and(|it| it.1 == kind) => {
                open.pop();
                dots = 0;
            }
            TokenKind::Comma => dots = 0,
            TokenKind::Newline if open.is_empty() => (dots, is_value) = (0, false),
            _ => {}
        }
        if open.last().map_or(header, |it| it.0) + dots > MAX_DEPTH {
            return Err(TooDeep { offset: token.span().start() });
        }
    }
    Ok(())
}
