// The shapes of the API's replies, as far as the page reads them. Only the type checker loads this file.

/** @typedef {Record<string, unknown>} Table */
/** @typedef {Record<string, {rate: number} | undefined>} Stats The `_details` keys of message_stats. */
/** @typedef {{name: string, tags: string[]}} User */
/** @typedef {{messages_ready: number, messages_unacknowledged: number, messages_delayed: number, messages_parked: number}} Depth */
/** @typedef {{name: string, messages_parked: number}} ParkingVhost */
/** @typedef {{name: string, message_bytes: number, blocked_reason?: string, permitted: boolean, tracing?: boolean}} Vhost */
/** @typedef {{interval: number, samples: Record<string, number>[]}} History */
/** @typedef {{critical: boolean, kind: string, name?: string, text: string}} Problem */

/**
 * @typedef {object} Overview
 * @property {string} cluster_name
 * @property {string} product_version
 * @property {{queues: number, exchanges: number, connections: number, consumers: number}} object_totals
 */

/**
 * @typedef {object} BrokerNode
 * @property {string} name
 * @property {number} [uptime]
 * @property {number} mem_used
 * @property {number} mem_limit
 * @property {boolean} mem_alarm
 * @property {number} disk_free
 * @property {number} disk_free_limit
 * @property {boolean} disk_free_alarm
 */

/** @typedef {{name: string, role: string, reachable: boolean, ready: boolean, lag: number}} Member */
/** @typedef {{leader: string, problem: string, members: Member[]}} Cluster */

/**
 * @typedef {object} Declared
 * @property {string} name
 * @property {string} type
 * @property {boolean} durable
 * @property {boolean} auto_delete
 * @property {Table} arguments
 * @property {string} [policy]
 * @property {string} [managed_by]
 * @property {Stats} message_stats
 */

/**
 * @typedef {object} Behaviour What a queue's arguments and policies come to. Times are in milliseconds.
 * @property {{type: string, min: number, max: number, backoff: string}} [retry]
 * @property {number | "unlimited"} [delivery_limit]
 * @property {number} [consumer_timeout]
 * @property {{window?: number, size?: number, by_message_id: boolean, ids: number}} [deduplication]
 * @property {{timeout: number, drop_duplicate: number}} message_stats
 */

/** @typedef {Declared & {internal: boolean, messages_unroutable: number, export_to?: string[]}} Exchange */
/** @typedef {Declared & Depth & {exclusive: boolean, consumers: number, effective_policy_definition: Table, missing_dead_letter_exchange?: string, stream?: Stream}} Queue */
/** @typedef {{first_offset: number, next_offset: number, max_age?: number, max_bytes?: number, named_consumers: NamedConsumer[]}} Stream */
/** @typedef {{name: string, offset: number, lag: number, running: number}} NamedConsumer */
/** @typedef {Queue & Behaviour & {message_bytes: number, next_delayed_at?: number, consumer_details?: Consumer[]}} QueueDetails */
/** @typedef {{from: string[], exchange: string, routing_key?: string, exact: boolean, exchanges?: string[], queues?: string[]}} DeadLetterRoute */
/** @typedef {{alternates: Record<string, string>, dead_letters: DeadLetterRoute[]}} Routes */

/** @typedef {"queue" | "exchange"} Kind */
/** @typedef {{destination: string, destination_type: Kind, routing_key: string, arguments?: Table}} Target */
/** @typedef {Target & {source: string, properties_key: string, managed_by?: string}} Binding */
/** @typedef {{vhost: string, destination?: string, routing_key: string, arguments?: Table}} ImportTarget Its queue is named only to who may see it. */
/** @typedef {ImportTarget & {source_vhost: string, source: string, managed_by?: string}} Import */

/**
 * @typedef {object} Connection
 * @property {string} name
 * @property {string} [user_provided_name]
 * @property {string} peer_host
 * @property {number} peer_port
 * @property {string} user
 * @property {string} protocol
 * @property {string} state
 * @property {boolean} ssl
 * @property {number} channels
 * @property {number} connected_at
 * @property {number} recv_oct
 * @property {number} send_oct
 */

/**
 * @typedef {object} Consumer
 * @property {string} consumer_tag
 * @property {{name: string}} queue
 * @property {Channel} channel_details
 * @property {boolean} ack_required
 * @property {boolean} active
 * @property {string} activity_status
 * @property {number} consumer_timeout
 * @property {number} prefetch_count
 * @property {number} [global_prefetch_count]
 * @property {boolean} [by_credit]
 */

/** @typedef {{name: string, peer_host: string, peer_port: number, user: string, user_provided_name?: string}} Channel */
/** @typedef {{queue: string, consumer_tag?: string, cancelled?: boolean, channel_details: Channel, messages: number, held_for: number}} Holder */

/**
 * @typedef {object} Hop
 * @property {string} exchange
 * @property {string} type
 * @property {Target[]} [matched]
 * @property {(Target & {reason: string})[]} [misses]
 * @property {number} [unmatched]
 * @property {ImportTarget[]} [imports]
 * @property {(ImportTarget & {reason: string})[]} [import_misses]
 * @property {string} [alternate]
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} Explanation
 * @property {string[]} queues
 * @property {{vhost: string}[]} [imports]
 * @property {string} [refused]
 * @property {string[]} [full]
 * @property {Record<string, number>} [delayed] The wait in each queue that has one.
 * @property {string[]} [duplicate]
 * @property {Hop[]} hops
 */

/**
 * @typedef {object} UnroutableKey
 * @property {string} routing_key
 * @property {number} messages
 * @property {number} last_at
 * @property {boolean} routable
 * @property {Target & {source: string, vhost?: string}} [nearest]
 * @property {string} [reason]
 */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} exchange
 * @property {string} routing_key
 * @property {boolean} redelivered
 * @property {Table & {headers?: Table, timestamp?: number}} properties
 * @property {string} payload
 * @property {string} payload_encoding
 * @property {number} payload_bytes
 * @property {boolean} [truncated]
 * @property {string} [origin]
 * @property {number} [due_at]
 * @property {number} [arrived_at]
 */

/** @typedef {{delayed?: boolean, retrying?: boolean, ids?: string[], from?: string, until?: string, contains?: string, routing_key?: string, headers?: Table}} MessageFilter */
/** @typedef {{scanned: number, ready: number, delayed?: number, next?: string}} Scan */
/** @typedef {{origin?: string, reason?: string, parked?: string, retrying?: boolean, messages: number}} Cause */

/**
 * @typedef {object} Shovel
 * @property {string} name
 * @property {string} state
 * @property {string} blocked_status
 * @property {string} [reason]
 * @property {number} forwarded
 * @property {number} rate
 * @property {string} src_uri
 * @property {string} [src_queue]
 * @property {string} [src_exchange]
 * @property {string} [src_exchange_key]
 * @property {string} dest_uri
 * @property {string} [dest_queue]
 * @property {string} [dest_exchange]
 * @property {string} [dest_exchange_key]
 */

/**
 * One screen. The shell calls refresh until the user leaves.
 * @typedef {{title: string, element: HTMLElement, refresh: () => Promise<void>}} View
 */

export {};
