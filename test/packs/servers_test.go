//go:build linux && root

package packs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// mcpClient uses the SDK, which passes on its own stderr, and starts a timer that keeps the server from exiting.
const mcpClient = `
	import { Client } from "@modelcontextprotocol/sdk/client/index.js";
	import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
	import { writeFileSync } from "fs";
	const [command, ...args] = process.argv.slice(2);
	const client = new Client({ name: "test", version: "1" });
	await client.connect(new StdioClientTransport({ command, args, env: process.env }));
	await client.callTool({ name: "toggle-subscriber-updates", arguments: {} });
	writeFileSync("ready", "");`

func TestMCPServer(t *testing.T) {
	for _, line := range []string{"mcp-server-everything", "npx mcp-server-everything"} {
		t.Run(line, func(t *testing.T) {
			w := newWorld(t, "tools")
			w.write("client.mjs", mcpClient)
			_, port, _ := strings.Cut(h.UnusedAddress(), ":")
			overHTTP := w.abandon("env PORT="+port+" "+line+" streamableHttp", "listening")
			devServer := w.abandon("npx vite --host 127.0.0.1", "Local")
			client := w.start(w.command("node client.mjs " + line))
			w.await("ready")
			w.tell(story{
				pack: "mcp", rule: "mcp-server", subject: w.below(client, ".bin/mcp-server-everything"), crash: client.Kill,
				alsoEnded: client.Descendants(), spared: slices.Concat(overHTTP, devServer),
			})
		})
	}
}

// editor sends the first request, which makes the language server start tsserver.
const editor = `
	const server = require("child_process").spawn("typescript-language-server", ["--stdio"], { detached: true });
	const send = (message) => {
		const body = JSON.stringify({ jsonrpc: "2.0", ...message });
		server.stdin.write("Content-Length: " + body.length + "\r\n\r\n" + body);
	};
	server.stdout.on("data", (data) => data.includes('"capabilities"') && require("fs").writeFileSync("ready", ""));
	send({ id: 1, method: "initialize", params: {
		rootUri: "file://" + process.cwd(), capabilities: {},
		initializationOptions: { disableAutomaticTypingAcquisition: true, tsserver: { useSyntaxServer: "never" } },
	} });`

func TestStuckTSServer(t *testing.T) {
	w := newWorld(t, "tools")
	w.write("editor.js", editor)
	w.write("a.ts", "export {};")
	watcher := w.abandonToNohup("tsc --watch --noEmit --noLib --types , a.ts")
	owner := w.start(w.command("node editor.js"))
	w.await("ready")
	tsserver := w.below(owner, "tsserver.js")
	w.tell(story{pack: "language-servers", rule: "tsserver", subject: tsserver, spared: watcher, crash: func() {
		languageServer := tsserver.Parent()
		tsserver.Stop() // one that runs exits by itself
		languageServer.Kill()
	}})
}

// stdioClient starts the command in $SERVER, sends it the message in $MESSAGE, and says when it has answered.
const stdioClient = `
	const server = require("child_process").spawn("sh", ["-c", "exec " + process.env.SERVER], { detached: true });
	server.stdout.on("data", (data) => data.includes('"capabilities"') && require("fs").writeFileSync("ready", ""));
	server.stdin.write(process.env.MESSAGE);`

func (w world) startStdioClient(server, message string) *h.Process {
	w.t.Helper()
	w.write("client.js", stdioClient)
	cmd := w.command("node client.js")
	cmd.Env = append(cmd.Env, "SERVER="+server, "MESSAGE="+message)
	client := w.start(cmd)
	w.await("ready")
	return client
}

func TestStuckLanguageServerBelowItsLauncher(t *testing.T) {
	const initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"processId": null, "rootUri": null, "capabilities": {}}}`
	for name, c := range map[string]struct{ line, server string }{
		"pyright for Python": {line: installed("python/bin/pyright-langserver") + " --stdio", server: "langserver.index.js"},
		"TypeScript 7":       {line: "tsc --lsp --stdio", server: "/lib/tsc"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "typescript7")
			w.write("a.ts", "export {};")
			watcher := w.abandonToNohup("tsc --watch --noEmit a.ts")
			owner := w.startStdioClient(c.line, fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(initialize), initialize))
			server := w.below(owner, c.server)
			w.tell(story{
				pack: "language-servers", rule: "stdio-language-server", subject: server, alsoEnded: owner.Descendants(), spared: watcher,
				movesTo: installed("python"), // pyright changes to its own folder
				crash: func() {
					server.Stop() // one that runs exits by itself
					owner.Kill()
				},
			})
		})
	}
}

// fastMCPServer has a thread that keeps it from exiting at the end of its input.
const fastMCPServer = `
import threading
from fastmcp import FastMCP

mcp = FastMCP("test")
threading.Thread(target=threading.Event().wait).start()
`

func TestFastMCPServer(t *testing.T) {
	const initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": ` +
		`{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}` + "\n"
	w := newWorld(t, "tools")
	w.write("server.py", fastMCPServer)
	line := "env FASTMCP_CHECK_FOR_UPDATES=off " + installed("python/bin/fastmcp") + " run server.py"
	_, port, _ := strings.Cut(h.UnusedAddress(), ":")
	overHTTP := w.abandon(line+" --transport http --port "+port, "Uvicorn running")
	client := w.startStdioClient(line, initialize)
	w.tell(story{pack: "mcp", rule: "mcp-server", subject: w.below(client, "fastmcp"), crash: client.Kill, spared: overHTTP})
}

const puppeteer = `
	const options = { executablePath: "/usr/bin/chromium", pipe: process.argv[2] === "pipe", args: ["--no-sandbox"], timeout: 0 };
	require("puppeteer-core").launch({ ...options, userDataDir: process.env.HOME + "/" + process.argv[2] }).then(() => {
		require("fs").writeFileSync(process.argv[2], "");
		setInterval(() => {}, 1000);
	});`

func TestChrome(t *testing.T) {
	w := newWorld(t, "tools")
	w.write("launch.js", puppeteer)
	launch := func(mode string) (owner, browser *h.Process) {
		owner = w.start(w.command("node launch.js " + mode))
		w.await(mode)
		return owner, owner.Descendants()[0]
	}
	earlier, leftOnPurpose := launch("port")
	earlier.Kill()
	owner, browser := launch("pipe")
	w.tell(story{pack: "browsers", rule: "chrome-on-pipe", subject: browser, spared: []*h.Process{leftOnPurpose}, crash: func() {
		browser.Stop() // one that runs exits by itself
		owner.Kill()
	}})
	if entry := w.expectVerdict(leftOnPurpose, "chrome-on-port", "orphaned"); entry.Action != "report" {
		t.Errorf("the browser on a port is %+v", entry)
	}
}

func TestStuckJSIIRuntime(t *testing.T) {
	w := newWorld(t, "tools")
	script := installed("jsii/package/webpack/bin/jsii-runtime.js")
	w.write("app.js", `
		const runtime = require("child_process").spawn("node", ["--max-old-space-size=4069", process.argv[2]], { detached: true });
		runtime.stdout.once("data", () => require("fs").writeFileSync(process.argv[3], ""));`)
	app, otherApp := w.start(w.command("node app.js "+script+" one")), w.start(w.command("node app.js "+script+" other"))
	w.await("one")
	w.await("other")
	kernel := w.below(app, "program.js")
	w.tell(story{
		pack: "jsii", rule: "jsii-runtime", subject: kernel.Parent(), alsoEnded: []*h.Process{kernel}, spared: otherApp.Descendants(),
		crash: func() {
			kernel.Stop() // one that runs exits by itself
			app.Kill()
		},
	})
}
