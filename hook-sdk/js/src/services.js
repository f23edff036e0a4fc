// systemd's units. The hook's policy must name each one that it changes in `services`. Each call
// waits until it is done, and throws a `Failure` with what systemctl said. A refused call fails the
// deployment, even if the hook goes on. In Node.js every call fails, and the machine is left alone.

import * as host from "#host";

/**
 * Starts a unit, such as `nginx.service`, unless it is running.
 * @param {string} unit
 */
export const start = (unit) => host.control("start", unit);

/** @param {string} unit */
export const stop = (unit) => host.control("stop", unit);

/** @param {string} unit */
export const restart = (unit) => host.control("restart", unit);

/**
 * Restarts a unit only if it is running.
 * @param {string} unit
 */
export const tryRestart = (unit) => host.control("try-restart", unit);

/** @param {string} unit */
export const reload = (unit) => host.control("reload", unit);

/**
 * Reloads a unit if it can be reloaded, and restarts it otherwise.
 * @param {string} unit
 */
export const reloadOrRestart = (unit) => host.control("reload-or-restart", unit);

/** @param {string} unit */
export const enable = (unit) => host.control("enable", unit);

/** @param {string} unit */
export const disable = (unit) => host.control("disable", unit);

/** Has systemd read its unit files again. Any `services` grant allows it. */
export const daemonReload = () => host.daemonReload();

/**
 * Whether a unit is running. It need not be a granted one.
 * @param {string} unit
 */
export const isActive = (unit) => host.isActive(unit);

/**
 * Whether a unit starts at boot. It need not be a granted one.
 * @param {string} unit
 */
export const isEnabled = (unit) => host.isEnabled(unit);
