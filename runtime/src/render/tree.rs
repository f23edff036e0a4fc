//! The merged metadata, which stays text but for the objects that are looked into.

use std::cell::OnceCell;

use indexmap::IndexMap;

use crate::model::Raw;
use crate::model::raw::DEPTH_LIMIT;

type Members = IndexMap<String, Tree>;

pub enum Tree {
    /// A value from one document, with its members once one has been asked for.
    Text(Raw, OnceCell<Members>),
    /// An object to which several documents contribute.
    Merged(Members),
}

impl Tree {
    /// Later documents win. Those that are not objects are ignored.
    pub fn merged(documents: impl IntoIterator<Item = Raw>) -> Self {
        let mut all = Self::Merged(Members::new());
        documents.into_iter().filter(Raw::is_object).for_each(|document| all.merge(document, 0));
        all
    }

    /// Objects merge member by member, down to a depth that the stack can bear. All else replaces.
    fn merge(&mut self, above: Raw, depth: usize) {
        if !self.is_object() || !above.is_object() || depth > DEPTH_LIMIT {
            *self = above.into();
            return;
        }
        if let Self::Text(below, _) = self {
            *self = Self::Merged(members_of(below));
        }
        let Self::Merged(members) = self else { return };
        for (key, value) in above.members().collect::<IndexMap<String, Raw>>() {
            match members.get_mut(&key) {
                Some(below) => below.merge(value, depth + 1),
                None => _ = members.insert(key, value.into()),
            }
        }
    }

    pub fn is_object(&self) -> bool {
        match self {
            Self::Text(text, _) => text.is_object(),
            Self::Merged(_) => true,
        }
    }

    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Text(text, _) => text.is_truthy(),
            Self::Merged(members) => !members.is_empty(),
        }
    }

    /// A member, if this is an object.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Text(text, members) => members.get_or_init(|| members_of(text)).get(key),
            Self::Merged(members) => members.get(key),
        }
    }

    pub fn raw(&self) -> Raw {
        match self {
            Self::Text(text, _) => text.clone(),
            Self::Merged(members) => Raw::object(members.iter().map(|(key, one)| (key, one.raw()))),
        }
    }
}

fn members_of(object: &Raw) -> Members {
    object.members().map(|(key, value)| (key, value.into())).collect()
}

impl From<Raw> for Tree {
    fn from(text: Raw) -> Self {
        Self::Text(text, OnceCell::new())
    }
}
