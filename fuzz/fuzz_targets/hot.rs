#![cfg_attr(fuzzing, no_main)]

heatshield_fuzz::target!(hot);
