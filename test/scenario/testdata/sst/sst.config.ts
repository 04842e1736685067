// An SST app that does what the words in $STEPS say, in order.
export default $config({
  app: () => ({ name: "shop", home: "local", providers: { aws: { region: "us-east-1" } } }),
  async run() {
    const { spawn } = await import("node:child_process");
    const { writeFileSync } = await import("node:fs");
    const settled = (output: $util.Output<string>) => new Promise((resolve) => output.apply(resolve));
    const queue = (name: string) => () => settled(new aws.sqs.Queue(name).id);
    const built = (plugins: string) => () => new sst.aws.Function("Api", { handler: "handler.handler", nodejs: { plugins } });

    const steps: Record<string, () => unknown> = {
      first: queue("first"),
      slow: queue("slow"),
      "keep-alive": queue("keep-alive"),
      "broken-plugin": built("broken-plugin.mjs"),
      "slow-plugin": built("slow-plugin.mjs"),
      // sst itself polls the cloud, while the dynamic provider waits for its answer.
      waiter: async () => {
        const { DistributionDeploymentWaiter } = await import("./.sst/platform/src/components/aws/providers/distribution-deployment-waiter");
        new DistributionDeploymentWaiter("Waiter", { distributionId: "1", etag: "1", wait: true });
      },
      child: () => spawn("sleep", ["3600"]),
      stuck: () => void new aws.sqs.Queue("stuck", { policy: new Promise<string>(() => {}) }),
      timer: () => setInterval(function pollVault() {}, 3600_000),
      "dev-command": () => new sst.x.DevCommand("Web", { dev: { command: "sleep 3600", autostart: true } }),
      "dev-server": () => new sst.x.DevCommand("Web", { dev: { command: "npm run dev", autostart: true } }),
      function: () => new sst.aws.Function("Api", { handler: "handler.handler" }),
      ready: () => writeFileSync("ready", ""),
    };
    for (const step of (process.env.STEPS ?? "").split(" ").filter(Boolean)) await steps[step]();
  },
});
