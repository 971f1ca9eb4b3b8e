"""The statements that find a lane's next exchanges: in order, past those held, and at most about so many bytes.

A read takes the channels, those in which a held exchange blocks its order key, and the order keys to leave out.
"""

ANY_BLOCKS = "SELECT 1 FROM sidings_exchanges WHERE blocks LIMIT 1"

# For one channel. SQLite gives rows as they are asked for, so the reader itself stops when it has enough.
READ_ON_SQLITE = """
    SELECT position, order_key, stored_at, attempts, crashes, blob_holder, body FROM sidings_exchanges x
    WHERE channel = ?1 AND held_at IS NULL AND position > ?4 AND (order_key IS NULL OR (
        order_key NOT IN (SELECT value FROM json_each(?3)) AND NOT EXISTS (
            SELECT 1 FROM sidings_exchanges held WHERE held.blocks AND held.order_key = x.order_key
            AND held.position < x.position AND held.channel IN (SELECT value FROM json_each(?2)))))
    ORDER BY position"""

READ_ON_POSTGRESQL = """
    WITH first AS (
        SELECT next.* FROM unnest($1::text[]) AS channels(name), LATERAL (
            SELECT position, order_key, stored_at, attempts, crashes, blob_holder, body FROM sidings_exchanges x
            WHERE channel = channels.name AND held_at IS NULL AND position > $4::int8 AND (order_key IS NULL OR (
                order_key <> ALL($3::text[]) AND NOT EXISTS (
                    SELECT 1 FROM sidings_exchanges held WHERE held.blocks AND held.order_key = x.order_key
                    AND held.position < x.position AND held.channel = ANY($2::text[]))))
            ORDER BY position LIMIT $5::int8) AS next
        ORDER BY position LIMIT $5::int8),
    sized AS (
        SELECT *, sum(length(body)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - length(body) AS before
        FROM first)
    SELECT position, order_key, stored_at, attempts, crashes, blob_holder, body FROM sized WHERE before < $6::int8"""

# It has the claimant in place of the cursor. An order key stays with the node that has claimed any exchange of it.
CLAIM_ON_POSTGRESQL = """
    WITH first AS (
        SELECT next.* FROM unnest($1::text[]) AS channels(name), LATERAL (
            SELECT position, length(body) AS size FROM sidings_exchanges x
            WHERE channel = channels.name AND held_at IS NULL AND claimant IS NULL AND (order_key IS NULL OR (
                order_key <> ALL($3::text[]) AND order_key NOT IN (
                    SELECT order_key FROM sidings_exchanges WHERE claimant IS NOT NULL AND claimant <> $4::text
                    AND order_key IS NOT NULL AND channel = ANY($1::text[])
                ) AND NOT EXISTS (
                    SELECT 1 FROM sidings_exchanges held WHERE held.blocks AND held.order_key = x.order_key
                    AND held.position < x.position AND held.channel = ANY($2::text[]))))
            ORDER BY position LIMIT $5::int8) AS next
        ORDER BY position LIMIT $5::int8),
    sized AS (SELECT position, sum(size) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - size AS before FROM first)
    UPDATE sidings_exchanges SET claimant = $4::text
    WHERE position = ANY(ARRAY(SELECT position FROM sized WHERE before < $6::int8))
    RETURNING position, order_key, stored_at, attempts, crashes, blob_holder, body"""
