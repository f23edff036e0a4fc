//! os-apply-config's templates.
