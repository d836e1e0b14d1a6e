// What a confined connection needs of the kit. It is imported lazily, since most connections are not confined.
export { confinedTraits, confineRemotely, REMOTE_STATE } from '../kit.ts';
