/** In the target's home. It is there from the start of the first detached job until the last one's log is removed. */
export const JOBS_FOLDER = '.cordon-jobs';
