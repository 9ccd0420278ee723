//! The crate's public face. Each type is a thin handle on the private ones that the command and Python use.

mod builder;
mod collection;
mod variable;

pub use builder::IndexBuilder;
pub use collection::Collection;
pub use variable::Variable;

fn owned(texts: &[impl AsRef<str>]) -> Vec<String> {
    texts.iter().map(|text| text.as_ref().to_owned()).collect()
}
