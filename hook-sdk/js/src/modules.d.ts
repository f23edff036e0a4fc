// The modules that exist only inside the component, as far as the SDK uses them.

declare module "#hook" {
  export function apply(deployment: import("./deployment.js").Deployment): unknown;
  export function prune(configDir: string, current: unknown[]): unknown;
}

declare module "heatshield:hook/host@1.1.0" {
  export function document(): string;
  export function keyOf(id: string): string | undefined;
  export function hostName(): string;
  export function notePlace(place: string): void;
}

declare module "heatshield:hook/files@1.1.0" {
  export function setMode(path: string, mode: number): void;
  export function setOwner(path: string, owner: object): void;
  export function write(path: string, content: Uint8Array, mode: number, owner: object): void;
  export function symlink(target: string, path: string): void;
}

declare module "heatshield:hook/services@1.1.0" {
  export function control(action: string, unit: string): void;
  export function daemonReload(): void;
  export function isActive(unit: string): boolean;
  export function isEnabled(unit: string): boolean;
}

declare module "heatshield:hook/process@1.1.0" {
  type Finished = { code: number; stdout: Uint8Array; stderr: Uint8Array };
  export function run(command: object): Finished;
  export function tee(command: object): Finished;
}

declare module "wasi:cli/environment@0.2.12" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.12" {
  export interface Descriptor {
    openAt(pathFlags: object, path: string, openFlags: object, access: object): Descriptor;
    statAt(pathFlags: object, path: string): { type: string };
    createDirectoryAt(path: string): void;
    unlinkFileAt(path: string): void;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
    readDirectory(): { readDirectoryEntry(): { name: string } | undefined };
  }
  export function getDirectories(): [Descriptor, string][];
}
