import { connect } from '../../src/base/store/store.ts';

/** A plain connection to any SQLite file, with the better-sqlite3 that suits this Node. */
export const database = (file: string) => connect(file, 5000);
