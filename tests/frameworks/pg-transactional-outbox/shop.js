// shop.js POSTGRES: makes pg-transactional-outbox's two tables, and stores messages in both.
const { randomUUID } = require("node:crypto");
const { Client } = require("pg");
const { DatabaseSetup, getDisabledLogger, initializeMessageStorage } = require("pg-transactional-outbox");

async function main() {
  const client = new Client(process.argv[2]);
  await client.connect();
  for (const table of ["inbox", "outbox"]) {
    const setup = { outboxOrInbox: table, schema: "public", table };
    await client.query(DatabaseSetup.dropAndCreateTable(setup) + DatabaseSetup.setupPollingIndexes(setup));
    const settings = { dbSchema: "public", dbTable: table };
    const storage = initializeMessageStorage({ outboxOrInbox: table, settings }, getDisabledLogger());
    const order = { aggregateType: "order", aggregateId: "7", metadata: { tenant: "a" } };
    const store = (messageType, more) =>
      storage({ id: randomUUID(), ...order, messageType, payload: { event: messageType }, ...more }, client);
    await client.query("BEGIN");
    await store("placed");
    await store("paid");
    await store("malformed", { metadata: '"no object"' });
    await store("shipped", { segment: "parcels" });
    await store("reminded", { lockedUntil: new Date(Date.now() + 3600e3).toISOString() });
    await client.query("COMMIT");
  }
  await client.end();
}

main();
