// The types of page.json, which internal/view makes. Only the type checker reads this file.

/** @typedef {{text: string, command?: string, tone?: string}} Note */

/**
 * A process, or with a time an action on one.
 * @typedef {{pid: number, word: string, tone?: string, what: string, depth?: number, age: string, cpu: string, memory: string,
 *   why?: string, next?: string, time?: string, signal?: string}} Row
 */

/**
 * One run.
 * @typedef {{key: string, title: string, operation?: string, state: string, tone?: string, directory?: string, user?: string,
 *   totals?: string, notes?: Note[], rows?: Row[], folded?: boolean}} Block
 */

/**
 * The runs of one stack, or without a title one run by itself.
 * @typedef {{key: string, title?: string, state?: string, tone?: string, totals?: string, folded?: boolean, blocks: Block[]}} Card
 */

/** @typedef {{key: string, title: string, notes?: Note[], limit?: Note, cards?: Card[]}} Section */

/** @typedef {{section: string, label: string, count: number, detail?: string, tone?: string}} Tile */

/**
 * @typedef {{tab: string, host: string, health: Note, scanned: string, notices?: Note[], tiles: Tile[], sections: Section[],
 *   footer: string[]}} Page
 */

export {};
