// JSON that keeps numbers as they were written. JavaScript alone would round a 64-bit id, and turn 3.0 into 3.

/** @import {Table} from "./types.js" */

const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);

/**
 * Parses text so that JSON.stringify gives the same numbers back.
 * @param {string} text
 */
export function parseExactly(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && rawJSON && context && String(value) !== context.source ? rawJSON(context.source) : value;
  return JSON.parse(text, keep);
}

const deepestIndent = 32;

/**
 * Indents JSON token by token, which changes no number, key order or repeated key. Other text gives undefined.
 * @param {string} text
 */
export function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, deepestIndent));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|\s+/g, (token) => {
    switch (token) {
      case "{":
      case "[":
        depth++;
        return token + newline();
      case "}":
      case "]":
        depth--;
        return newline() + token;
      case ",":
        return token + newline();
      case ":":
        return ": ";
      default:
        return token.trim();
    }
  });
}

/**
 * Reads headers or arguments, one a line: `name=text` or `name:=JSON`, as the warren command does.
 * @param {string} text
 * @returns {Table}
 */
export function parseTable(text) {
  /** @type {Map<string, unknown>} */
  const fields = new Map();
  for (const line of text.split(/\r?\n/).filter((line) => line.trim())) {
    const [, before, typed, value] = /^([^=]*?)(:?)=(.*)$/s.exec(line) ?? [];
    const name = before?.trim();
    if (!name) throw new Error(`Write “${line}” as name=text or name:=JSON.`);
    if (fields.has(name)) throw new Error(`“${name}” is given twice.`);
    try {
      fields.set(name, typed ? parseExactly(value) : value.trim());
    } catch {
      throw new Error(`What follows “${name}:=” is not JSON. For text, write ${name}=${value}`);
    }
  }
  return Object.fromEntries(fields);
}

/**
 * Writes a table's fields as parseTable reads them.
 * @param {Table} [table]
 */
export function tableLines(table = {}) {
  return Object.entries(table).map(([name, value]) =>
    typeof value === "string" && value === value.trim() && !value.includes("\n") ? `${name}=${value}` : `${name}:=${JSON.stringify(value)}`,
  );
}
