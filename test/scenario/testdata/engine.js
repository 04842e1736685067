// @ts-check
// The least of a Pulumi engine that the real Node SDK needs. It runs the program in the working directory as a
// language host would, and writes the program's pid to the file "pid" once the program has logged through it.
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");

const run = require.resolve("@pulumi/pulumi/cmd/run", { paths: [process.cwd()] });
const fromSDK = createRequire(run);
const grpc = fromSDK("@grpc/grpc-js");
const { Empty } = fromSDK("google-protobuf/google/protobuf/empty_pb");
const engine = fromSDK("../../proto/engine_pb");
const resource = fromSDK("../../proto/resource_pb");

/**
 * @param {() => object} make
 * @returns {(call: object, done: (error: null, reply: object) => void) => void}
 */
const answer = (make) => (_call, done) => done(null, make());

/**
 * @param {object} service
 * @param {object} handlers
 * @returns {Promise<string>} the address
 */
function serve(service, handlers) {
  const server = new grpc.Server();
  server.addService(service, handlers);
  return new Promise((resolve, reject) => {
    /** @type {(error: Error | null, port: number) => void} */
    const bound = (error, port) => {
      if (error) return reject(error);
      server.start();
      resolve(`127.0.0.1:${port}`);
    };
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), bound);
  });
}

/** @returns {Promise<void>} */
async function main() {
  const engineAddress = await serve(fromSDK("../../proto/engine_grpc_pb").EngineService, {
    log: answer(() => {
      if (!fs.existsSync("pid")) fs.writeFileSync("pid", `${program.pid}\n`);
      return new Empty();
    }),
    getRootResource: answer(() => new engine.GetRootResourceResponse()),
    setRootResource: answer(() => new engine.SetRootResourceResponse()),
  });
  const monitorAddress = await serve(fromSDK("../../proto/resource_grpc_pb").ResourceMonitorService, {
    supportsFeature: answer(() => new resource.SupportsFeatureResponse()),
    registerResource: answer(() => new resource.RegisterResourceResponse().setUrn("urn:pulumi:dev::shop::test::x")),
    registerResourceOutputs: answer(() => new Empty()),
  });
  const flags = ["--monitor", monitorAddress, "--engine", engineAddress, "--project", "shop", "--stack", "dev"];
  if (process.env.DRY_RUN) flags.push("--dry-run");
  const program = spawn(process.execPath, [run, ...flags, "--pwd", process.cwd(), "."], {
    stdio: ["ignore", "pipe", "pipe"],
  });
  program.stdout.pipe(process.stdout);
  program.stderr.pipe(process.stderr);
  program.on("exit", () => process.exit(1));
}

main();
