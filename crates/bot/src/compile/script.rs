//! Turns one TypeScript or JavaScript file into a module that Node 20 runs.

use std::path::Path;

use oxc_allocator::Allocator;
use oxc_ast::ast::{
    ExportAllDeclaration, ExportFromDeclaration, Expression, ImportDeclaration, ImportExpression,
    StringLiteral,
};
use oxc_ast_visit::{VisitMut, walk_mut};
use oxc_codegen::{Codegen, CodegenOptions};
use oxc_diagnostics::Diagnostics;
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;
use oxc_transformer::{TransformOptions, Transformer};

use crate::Problem;
use crate::places::line_at;

const MAX_ERRORS: usize = 100;

/// What to import in place of a specifier. `None` leaves it to Node.
pub(super) type Resolve<'a> = dyn FnMut(&str) -> Result<Option<String>, Problem> + 'a;

pub(super) fn compile(
    file: &str,
    source: &str,
    has_map: bool,
    resolve: &mut Resolve<'_>,
) -> Result<String, Vec<Problem>> {
    let place = |problem: Problem, offset: u32| problem.at(file, line_at(source, offset as usize));
    let check = |found: &Diagnostics| {
        let problems = found.errors().take(MAX_ERRORS).map(|error| {
            let problem = Problem::new("", error.message.trim_end_matches('.'));
            let offset = error.labels.iter().map(|label| label.offset()).max().unwrap_or_default();
            place(problem.with_help(error.help.as_deref().map(str::to_owned)), offset)
        });
        if found.has_errors() { Err(problems.collect::<Vec<_>>()) } else { Ok(()) }
    };

    let (allocator, path) = (Allocator::default(), Path::new(file));
    let kind = SourceType::from_path(path).unwrap_or_default().with_module(true);
    let parsed = Parser::new(&allocator, source, kind).parse();
    check(&parsed.diagnostics)?;
    let mut program = parsed.program;
    let analysed =
        SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
    check(&analysed.diagnostics)?;
    let scoping = analysed.semantic.into_scoping();
    let transformer = Transformer::new(&allocator, path, &TransformOptions::default());
    check(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;

    // By now the imports that were only of types are gone.
    let mut imports = Imports { allocator: &allocator, resolve, problems: Vec::new() };
    imports.visit_program(&mut program);
    if !imports.problems.is_empty() {
        return Err(imports.problems.into_iter().map(|(it, offset)| place(it, offset)).collect());
    }

    let source_map_path = path.file_name().filter(|_| has_map).map(Into::into);
    let options = CodegenOptions { source_map_path, ..CodegenOptions::default() };
    let printed = Codegen::new().with_options(options).build(&program);
    Ok(match printed.map {
        Some(map) => format!("{}\n//# sourceMappingURL={}\n", printed.code, map.to_data_url()),
        None => printed.code,
    })
}

struct Imports<'a, 'r, 'f> {
    allocator: &'a Allocator,
    resolve: &'r mut Resolve<'f>,
    problems: Vec<(Problem, u32)>,
}

impl<'a> Imports<'a, '_, '_> {
    /// Whether it now names a module of ours, which takes no `with { type }`.
    fn rewrite(&mut self, specifier: &mut StringLiteral<'a>, is_needed: bool) -> bool {
        match (self.resolve)(specifier.value.as_str()) {
            Ok(Some(target)) => {
                specifier.value = self.allocator.alloc_str(&target).into();
                specifier.raw = None;
                return true;
            }
            Err(problem) if is_needed => self.problems.push((problem, specifier.span.start)),
            _ => {}
        }
        false
    }
}

impl<'a> VisitMut<'a> for Imports<'a, '_, '_> {
    fn visit_import_declaration(&mut self, it: &mut ImportDeclaration<'a>) {
        if self.rewrite(&mut it.source, true) {
            it.with_clause = None;
        }
    }

    fn visit_export_from_declaration(&mut self, it: &mut ExportFromDeclaration<'a>) {
        if self.rewrite(&mut it.source, true) {
            it.with_clause = None;
        }
    }

    fn visit_export_all_declaration(&mut self, it: &mut ExportAllDeclaration<'a>) {
        if self.rewrite(&mut it.source, true) {
            it.with_clause = None;
        }
    }

    fn visit_import_expression(&mut self, it: &mut ImportExpression<'a>) {
        if let Expression::StringLiteral(specifier) = &mut it.source
            && self.rewrite(specifier, false)
        {
            it.options = None;
        }
        walk_mut::walk_import_expression(self, it);
    }
}
