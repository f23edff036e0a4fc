/**
 * Fails the deployment on purpose. Any other exception fails it too, with a stack trace.
 *
 * The message ends `deploy_stderr` and fills the first error output, so keep secrets out of it.
 * Leave it empty when a program's own output says it all.
 */
export class Failure extends Error {
  /**
   * @param {string} [message]
   * @param {{status?: number, outputs?: Record<string, unknown>}} [details]
   */
  constructor(message = "", { status = 1, outputs = {} } = {}) {
    super(message);
    this.name = "Failure";
    this.status = status;
    this.outputs = outputs;
  }
}

/** A program did not run to its end. */
export class RunError extends Failure {
  /**
   * @param {"denied" | "not-found" | "timed-out" | "failed"} kind
   * @param {string} [message]
   */
  constructor(kind, message = "the program did not finish in time") {
    super(message);
    this.name = "RunError";
    this.kind = kind;
  }
}
