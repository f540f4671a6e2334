// Who may call a custom channel's routes. A policy whose secret is missing admits nobody.

import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { AuthContext } from "../context.js";
import type { Awaitable } from "../definition.js";

export interface AuthPolicy {
  (request: Request, peer: Peer): Awaitable<AuthContext | null | undefined>;
  /** For `drover info`. */
  label?: string;
  /** The secret that it reads, which the bot's code is therefore given. */
  secretName?: string;
}

export interface Peer {
  requestIp: string | null;
  /** Whether this is `drover dev` or an eval. */
  isDev: boolean;
}

/** A secret's name, never its value. */
export type SecretReference = string | { secretName: string };

const FORWARDING = /^(forwarded|via|x-forwarded-.*|x-real-ip|cf-connecting-ip)$/;

function policy(
  label: string,
  admits: (request: Request, peer: Peer) => Awaitable<boolean | AuthContext | null | undefined>,
  { principalType = "service", secretName }: { principalType?: string; secretName?: string } = {},
): AuthPolicy {
  const principal = { authenticator: label, principalId: label, principalType, attributes: {} };
  const decide: AuthPolicy = async (request, peer) => {
    const verdict = await admits(request, peer);
    return verdict === true ? principal : verdict || null;
  };
  return Object.assign(decide, { label, secretName });
}

function isLoopback(address: string | null): boolean {
  return /^(::1|(::ffff:)?127(\.\d{1,3}){3})$/.test(address ?? "");
}

function isDirectInDev(request: Request, { requestIp, isDev }: Peer): boolean {
  const isForwarded = [...request.headers.keys()].some((name) => FORWARDING.test(name));
  return isDev && isLoopback(requestIp) && !isForwarded;
}

/** Under `drover dev`: a direct request from this machine, to a loopback name. */
export function localDevStrict(): AuthPolicy {
  return policy("localDevStrict", (request, peer) => {
    const host = request.headers.get("host") ?? new URL(request.url).host;
    const name = host.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
    return isDirectInDev(request, peer) && (name === "localhost" || isLoopback(name));
  });
}

/** Under `drover dev`: a direct request from this machine. */
export function localDev(): AuthPolicy {
  return policy("localDev", isDirectInDev);
}

/** Any peer on this machine. Behind a proxy on this machine, that is everybody. */
export function loopbackOnly(): AuthPolicy {
  return policy("loopbackOnly", (_request, peer) => isLoopback(peer.requestIp));
}

export function allowAll(): AuthPolicy {
  return policy("allowAll", () => true, { principalType: "anonymous" });
}

/** Admits everybody: the handler must verify the sender. */
export function publicEndpoint(): AuthPolicy {
  return policy("publicEndpoint", () => true, { principalType: "anonymous" });
}

type Verify = (token: string, request: Request) => Awaitable<boolean | AuthContext | null>;

/** Takes the token itself, `{ secretName }`, or a function that verifies a token. */
export function bearerAuth(
  expected: string | { secretName: string } | Verify | undefined,
): AuthPolicy {
  const secretName = typeof expected === "object" ? nameOf(expected) : undefined;
  const admits = (request: Request) => {
    const token = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
    if (!token) return false;
    if (typeof expected === "function") return expected(token, request);
    const tokens = secretName ? valuesOf(secretName) : [expected];
    return tokens.some((it) => typeof it === "string" && isSame(it, token));
  };
  return policy("bearerAuth", admits, { secretName });
}

export function sharedSecretAuth(options: { header: string; secret: SecretReference }): AuthPolicy {
  const secretName = nameOf(options.secret);
  const admits = (request: Request) => {
    const given = request.headers.get(options.header) ?? "";
    return valuesOf(secretName).some((value) => isSame(value, given));
  };
  return policy("sharedSecretAuth", admits, { secretName });
}

/** The header holds the body's HMAC-SHA256 in hex, or several of them between `separator`s. */
export function hmacSignatureAuth(options: {
  header: string;
  secret: SecretReference;
  prefix?: string;
  separator?: string;
}): AuthPolicy {
  const { header, prefix = "", separator } = options;
  const secretName = nameOf(options.secret);
  const admits = async (request: Request) => {
    const given = request.headers.get(header) ?? "";
    const signatures = (separator ? given.split(separator) : [given])
      .map((signature) => signature.trim())
      .filter((signature) => signature.startsWith(prefix))
      .map((signature) => signature.slice(prefix.length).toLowerCase());
    const body = new Uint8Array(await request.arrayBuffer());
    return valuesOf(secretName).some((secret) => {
      const expected = createHmac("sha256", secret).update(body).digest("hex");
      return signatures.some((signature) => isSame(signature, expected));
    });
  };
  return policy("hmacSignatureAuth", admits, { secretName });
}

function nameOf(reference: SecretReference | undefined): string {
  const name = typeof reference === "object" ? reference?.secretName : reference;
  if (typeof name === "string" && /^[A-Z_][A-Z0-9_]*$/.test(name)) return name;
  throw new TypeError('an auth policy takes the name of a secret, such as "WEBHOOK_SECRET"');
}

/** One a line, so that a secret can be replaced while senders still use the old one. */
function valuesOf(secretName: string): string[] {
  const values = (process.env[secretName] ?? "").split(/\r?\n/).filter((value) => value.trim());
  if (values.length === 0)
    console.error(`The secret ${secretName} is not set: nobody is admitted.`);
  return values;
}

/** In constant time. Digests are compared, as their lengths are equal. */
function isSame(one: string, other: string): boolean {
  const digest = (text: string) => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(one), digest(other));
}
