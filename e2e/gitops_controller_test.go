//go:build e2e && gitops

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// built returns the path of something that scripts/build-gitops has made.
func built(t *testing.T, path string) string {
	t.Helper()
	root := os.Getenv("GITOPS")
	if root == "" {
		t.Fatal("GITOPS is not set; `make e2e-gitops` builds the controllers and sets it")
	}
	return filepath.Join(root, path)
}

// newControlPlane returns a shell from which to start controllers for the shared cluster and registry.
// The test fails if one of them asks for any other host.
func newControlPlane(t *testing.T) *shell {
	t.Helper()
	sh := newStage(newShell(t), false).shell
	sh.setenv("KUBECONFIG", filepath.Join(sh.home, ".kube", "config"))

	// Programs reach loopback directly, so only a request for another host comes here.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a controller tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)
	sh.setenv("HTTPS_PROXY", outside.URL)
	sh.setenv("HTTP_PROXY", outside.URL)
	return sh
}

// installCRDsOf applies the files of CRDs that come with a controller's source.
func (sh *shell) installCRDsOf(paths ...string) {
	sh.t.Helper()
	var files []string
	for _, path := range paths {
		files = append(files, "--filename="+built(sh.t, "src/"+path))
	}
	sh.run("kubectl", append([]string{"apply", "--server-side"}, files...)...)
	sh.run("kubectl", append([]string{"wait", "--for=condition=Established"}, files...)...)
}

// startController runs a command in the shell's environment until the test ends, and returns once it
// listens on all the addresses. Then, and again at the end, it checks that it listens on no others.
func (sh *shell) startController(addresses []string, command ...string) {
	t := sh.t
	t.Helper()
	dir := serverDir(t, t)
	listens := func() bool {
		return !slices.ContainsFunc(addresses, func(address string) bool { return !accepts(t, address) })
	}
	// The shell notes its process id, and then becomes the command.
	script := []string{"-c", `echo $$ >pid && exec env "$@"`, "sh"}
	serve(t, t, dir, listens, "sh", slices.Concat(script, sh.env, command)...)
	pid := strings.TrimSpace(sh.read(filepath.Join(dir, "pid")))

	checkListeners := func() {
		got, want := listenersOf(t, pid), slices.Sorted(slices.Values(addresses))
		if !slices.Equal(got, want) {
			t.Fatalf("%s listens on %v, want %v", command[0], got, want)
		}
	}
	checkListeners()
	t.Cleanup(func() {
		if t.Failed() {
			log := sh.read(filepath.Join(dir, "sh.log"))
			t.Logf("the log of %s ends:\n%s", command[0], log[max(0, len(log)-6000):])
		}
		checkListeners()
	})
}

func accepts(t *testing.T, address string) bool {
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	return err == nil && connection.Close() == nil
}

func portOf(t *testing.T, address string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(address)
	check(t, err)
	return port
}

// listenersOf returns the sorted addresses of a Linux process's listening TCP and UDP sockets.
func listenersOf(t *testing.T, pid string) []string {
	t.Helper()
	descriptors, err := filepath.Glob(filepath.Join("/proc", pid, "fd", "*"))
	check(t, err)
	isOpen := map[string]bool{}
	for _, descriptor := range descriptors {
		// A file may have been closed since the listing.
		if target, err := os.Readlink(descriptor); err == nil {
			isOpen[target] = true
		}
	}

	const tcpListening, udpUnconnected = "0A", "07"
	var addresses []string
	for table, listening := range map[string]string{
		"tcp": tcpListening, "tcp6": tcpListening, "udp": udpUnconnected, "udp6": udpUnconnected,
	} {
		rows, err := os.ReadFile(filepath.Join("/proc/net", table))
		if os.IsNotExist(err) && strings.HasSuffix(table, "6") {
			continue // This kernel has no IPv6.
		}
		check(t, err)
		for row := range strings.Lines(string(rows)) {
			columns := strings.Fields(row)
			address, state, inode := columns[1], columns[3], columns[9]
			if state == listening && isOpen["socket:["+inode+"]"] {
				addresses = append(addresses, readableAddress(address))
			}
		}
	}
	// The kernel may repeat a row of a table that changes while it is read.
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// readableAddress turns the kernel's spelling of an address on 127.0.0.1 into the usual one.
func readableAddress(address string) string {
	var port int
	if _, err := fmt.Sscanf(address, "0100007F:%X", &port); err != nil {
		return address
	}
	return fmt.Sprint("127.0.0.1:", port)
}
