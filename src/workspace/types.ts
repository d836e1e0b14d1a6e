export type FileKind = 'file' | 'executable' | 'link' | 'folder';

/** A kind and a digest of the content, or of where a link points. */
export type FileVersion = `${FileKind}:${string}`;

/** By relative path, the version that both sides last had. */
export type Manifest = Map<string, FileVersion>;
