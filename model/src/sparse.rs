//! Records that are stored by the million, and mostly hold defaults.

/// Declares a struct whose JSON leaves out each field that has its type's default.
macro_rules! sparse {
    ($(#[$about:meta])* pub struct $name:ident { $($(#[$field_about:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$about])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$field_about])* #[serde(skip_serializing_if = "crate::sparse::is_default")] pub $field: $kind,)*
        }
    };
}
pub(crate) use sparse;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
