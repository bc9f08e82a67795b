/// Declares each scaler's module, exports its config and makes it a variant of `SourceConfig`.
///
/// A config has a method `probe(&self) -> Result<impl Probe, InvalidSource>`.
macro_rules! sources {
    ($($feature:literal => $module:ident::$variant:ident($config:ident),)*) => {
        $(
            #[cfg(feature = $feature)]
            pub mod $module;
            #[cfg(feature = $feature)]
            pub use $module::$config;
        )*

        /// Where a pool's work waits. In a config file, the key `type` names the variant.
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum SourceConfig {
            $(
                #[cfg(feature = $feature)]
                #[doc = concat!("A source of type `", $feature, "`.")]
                $variant($config),
            )*
        }

        impl SourceConfig {
            /// The types of source whose Cargo feature this build lacks.
            pub const LEFT_OUT: &[&str] = &[$(#[cfg(not(feature = $feature))] $feature,)*];

            /// Checks the settings and makes the scaler. Nothing is contacted until the first reading.
            pub fn scaler(&self) -> Result<Box<dyn Scaler>, InvalidSource> {
                match *self {
                    $(
                        #[cfg(feature = $feature)]
                        Self::$variant(ref config) => Ok(Box::new(probe::Bounded::new(config.probe()?))),
                    )*
                }
            }
        }
    };
}

pub(crate) use sources;
