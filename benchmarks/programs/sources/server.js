// An HTTP server whose start, stop and dependency are set by its options. `/` does the work, and the probes' paths do none.
const http = require("http");
const net = require("net");
const { parseArgs } = require("util");

const text = { type: "string" };
const { values: options } = parseArgs({
  options: { "listen-after": text, work: text, "finish-after": text, "store-for": text },
});
const milliseconds = (name) => 1000 * Number(options[name] ?? 0);
const needsStore = (options["store-for"] ?? "").split(",");

function askStore(done) {
  const { hostname, port } = new URL(process.env.STORE_URL);
  const socket = net.connect(port, hostname, () => socket.write("INCR visits\r\n"));
  let answered = false;
  socket.setTimeout(2000, () => socket.destroy());
  socket.on("data", () => {
    answered = true;
    socket.destroy();
  });
  socket.on("error", () => {});
  socket.on("close", () => done(answered));
}

const server = http.createServer((request, response) => {
  function answer(ok) {
    response.writeHead(ok ? 200 : 503, server.listening ? {} : { Connection: "close" });
    response.end(ok ? "ok\n" : "no store\n");
  }
  if (needsStore.includes(request.url)) askStore(answer);
  else if (request.url === "/") setTimeout(answer, milliseconds("work"), true);
  else answer(true);
});
setTimeout(() => server.listen(8080), milliseconds("listen-after"));

process.on("SIGTERM", () => {
  if (options["finish-after"] === undefined) process.exit(0);
  setTimeout(() => {
    server.close(() => process.exit(0));
    server.closeIdleConnections();
  }, milliseconds("finish-after"));
});
