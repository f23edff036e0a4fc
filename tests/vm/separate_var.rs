//! A machine whose /var, and so heatshield's state, is not on the file system of /etc and /usr.

use crate::guest::{Disks, guest};
use crate::nginx;
use crate::power_cuts::{Moment, cut_at};

#[test]
fn a_site_is_installed_and_outlives_a_broken_config() {
    let guest = guest(Disks::SeparateVar);
    guest.sh("mountpoint /var").ok();
    nginx::install_and_fetch(&guest);
    nginx::deploy_a_broken_config(&guest);
}

#[test]
fn both_file_systems_agree_after_a_power_cut() {
    let mut guest = guest(Disks::SeparateVar);
    for moment in [Moment::HalfSwappedOnDisk, Moment::ResultWritten, Moment::HeatAnswered] {
        cut_at(moment, &mut guest);
    }
}
