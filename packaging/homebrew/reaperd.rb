# This needs a published repository: Homebrew fetches the source from it, and installs only formulae that are in a tap.
# After a release, add its `url` and `sha256`. Until then only `brew install --HEAD` can work.
class Reaperd < Formula
  desc "Ends the processes that a crashed Pulumi or SST deploy leaves behind"
  homepage "https://github.com/reaperd/reaperd"
  license "Apache-2.0"
  head "https://github.com/reaperd/reaperd.git", branch: "main"

  depends_on "go" => :build
  # Homebrew's systemd unit would lack the hardening of the one that `reaperd service install` writes.
  depends_on :macos

  def install
    ENV["CGO_ENABLED"] = "0"
    ldflags = "-X github.com/reaperd/reaperd/internal/report.stamp=#{version}"
    %w[reaperd reaperd-remote].each do |program|
      system "go", "build", *std_go_args(ldflags:, output: bin/program), "./cmd/#{program}"
    end
    system "go", "run", "-tags", "manual", "./cmd/reaperd", "manual", "generated"
    man1.install Dir["generated/man/*"]
    bash_completion.install "generated/completions/reaperd.bash" => "reaperd"
    zsh_completion.install "generated/completions/_reaperd"
    fish_completion.install "generated/completions/reaperd.fish"
    doc.install "config.example.yaml", Dir["docs/*"]
  end

  def caveats
    <<~EOS
      The service ends your orphans as soon as it runs. To see first what it would end:
        reaperd scan
      Do not start it with sudo: root would then run a file that your user can replace.
      For all users, run `sudo reaperd service install --system` instead.
    EOS
  end

  # "service run" exits 0 on a mistake in the configuration, which no restart would cure.
  service do
    name macos: "homebrew.mxcl.reaperd" # the label that `reaperd service status` looks for
    run [opt_bin/"reaperd", "service", "run", "--log-file", var/"log/reaperd.log"]
    keep_alive successful_exit: false
    process_type :interactive # any other is throttled, and it must outrun what it ends
    error_log_path var/"log/reaperd.log" # launchd makes it readable by all, so "service run" makes it private
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/reaperd version")
    assert_match version.to_s, shell_output("#{bin}/reaperd-remote version")
    assert_match "0 faults", shell_output("#{bin}/reaperd doctor --kernel")
  end
end
