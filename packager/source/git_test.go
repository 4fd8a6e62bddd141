package source_test

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/source"
)

const appMetadata = "apiVersion: v2\nname: app\nversion: 0.0.0\n"

// gitRepo is a repository with a chart in deploy/chart.
type gitRepo struct {
	t   *testing.T
	dir string
}

func newGitRepo(t *testing.T) gitRepo {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	r := gitRepo{t, filepath.Join(t.TempDir(), "app")}
	r.write("deploy/chart/Chart.yaml", appMetadata)
	r.git("init", "--quiet")
	return r
}

func (r gitRepo) git(args ...string) string {
	r.t.Helper()
	options := []string{"-C", r.dir, "-c", "user.name=Team", "-c", "user.email=team@example.com"}
	output, err := exec.CommandContext(r.t.Context(), "git", append(options, args...)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (r gitRepo) write(path, text string) {
	equal(r.t, "error", atomicfile.Write(filepath.Join(r.dir, path), []byte(text)), nil)
}

func (r gitRepo) link(path, target string) {
	if err := os.Symlink(target, filepath.Join(r.dir, path)); err != nil {
		r.t.Skip(err)
	}
}

// tag commits everything, and returns the commit.
func (r gitRepo) tag(args ...string) string {
	r.git("add", "--all")
	r.git("commit", "--quiet", "--allow-empty", "--message", fmt.Sprint(args))
	r.git(append([]string{"tag", "--force"}, args...)...)
	return r.git("rev-parse", "HEAD")
}

func (r gitRepo) ref() source.Ref {
	return source.Ref{Chart: "app", Repo: "git+file://" + filepath.ToSlash(r.dir) + "//deploy/chart"}
}

func filesOf(download *source.Download) map[string]string {
	files := map[string]string{}
	for _, file := range must(chartfile.Load(download.Data)).Flatten() {
		files[file.Name] = string(file.Data)
	}
	return files
}

func TestGitTagsAreTheVersions(t *testing.T) {
	repo := newGitRepo(t)
	want := []string{
		"2.0.0 " + repo.tag("app-2.0.0"),
		"1.10.0 " + repo.tag("--annotate", "--message", "annotated", "v1.10.0"),
		"1.2.3 " + repo.tag("1.2.3"),
	}
	for _, other := range []string{"v2.0.0", "other-3.0.0", "app-crds-4.0.0", "latest", "5", "v6.0.0-rc.1"} {
		repo.tag(other)
	}
	c := client()
	var got []string
	for _, listing := range must(c.Resolve(t.Context(), repo.ref(), 0)) {
		got = append(got, listing.Version+" "+listing.Commit)
		download := must(c.Fetch(t.Context(), listing))
		equal(t, "version in the archive", must(chartfile.ReadMetadata(download.Data)).Version, listing.Version)
	}
	equal(t, "versions", got, want)
}

func TestGitChartHasItsDependenciesAndItsBytes(t *testing.T) {
	t.Setenv("GIT_DEFAULT_HASH", "sha256")
	repo := newGitRepo(t)
	cache := testserver.Repository(t, testserver.NewChart(t, "cache", "1.1.0", nil))
	repo.write("deploy/chart/Chart.yaml", appMetadata+fmt.Sprintf(`dependencies:
- {name: cache, version: ^1, repository: %q}
- {name: common, version: 1.0.0, repository: file://../common}
`, cache.URL))
	repo.write("deploy/common/Chart.yaml", "apiVersion: v2\nname: common\nversion: 1.0.0\n")
	repo.write("config/notes.txt", "one\ntwo\n")
	repo.link("deploy/chart/files", "../../config")
	repo.link("elsewhere", "/")
	repo.write(".gitattributes", "*.txt text eol=crlf\n")
	repo.tag("v1.0.0")
	// Git sets this for a hook, from which the program may run.
	t.Setenv("GIT_INDEX_FILE", filepath.Join(repo.dir, "no", "index"))

	download := must(client().Load(t.Context(), repo.ref()))
	equal(t, "a linked file", filesOf(download)["files/notes.txt"], "one\ntwo\n")
	equal(t, "subcharts", len(must(chartfile.Load(download.Data)).Subcharts), 2)
	equal(t, "digest of another fetch", must(client().Load(t.Context(), repo.ref())).Digest, download.Digest)
}

func TestGitChartStaysInItsRepository(t *testing.T) {
	private := filepath.Join(t.TempDir(), "private")
	equal(t, "error", atomicfile.Write(filepath.Join(private, "Chart.yaml"), []byte(appMetadata)), nil)
	dependOn := func(r gitRepo, path string) {
		r.write("deploy/chart/Chart.yaml", appMetadata+"dependencies: [{name: app, repository: 'file://"+path+"'}]")
	}
	for want, prepare := range map[string]func(gitRepo){
		"deploy/chart/a leads to nothing": func(r gitRepo) { r.link("deploy/chart/a", private) },
		"deploy/chart/b leads to nothing": func(r gitRepo) { r.link("deploy/chart/b", "../../../git/config") },
		"other/c leads to nothing": func(r gitRepo) {
			r.write("other/file", "")
			r.link("other/c", private)
			r.link("deploy/chart/other", "../../other")
		},
		"deploy/chart leads to nothing": func(r gitRepo) {
			equal(t, "error", os.RemoveAll(filepath.Join(r.dir, "deploy", "chart")), nil)
			r.link("deploy/chart", private)
		},
		"common/d leads to nothing": func(r gitRepo) {
			r.write("common/Chart.yaml", appMetadata)
			r.link("common/d", private)
			dependOn(r, "../../common")
		},
		"outside the chart's source": func(r gitRepo) { dependOn(r, private) },
		"deploy/chart/crds is a submodule": func(r gitRepo) {
			inner := gitRepo{t, filepath.Join(r.dir, "deploy", "chart", "crds")}
			inner.write("a.yaml", "")
			inner.git("init", "--quiet")
			inner.tag("1.0.0")
		},
	} {
		repo := newGitRepo(t)
		prepare(repo)
		repo.tag("1.0.0")
		_, err := client().Load(t.Context(), repo.ref())
		wantError(t, err, nil, want)
	}
}

func TestGitChartWithAFileInLFSIsRefused(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
	repo := newGitRepo(t)
	repo.write("deploy/chart/.helmignore", "*.png\n")
	repo.write("deploy/chart/logo.png", pointer)
	repo.tag("1.0.0")
	_, err := client().Load(t.Context(), repo.ref())
	equal(t, "error for a file that is not packed", err, nil)

	repo.write("deploy/chart/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
	repo.write("deploy/chart/charts/sub/dashboard.json", pointer)
	repo.tag("1.0.1")
	_, err = client().Load(t.Context(), repo.ref())
	wantError(t, err, nil, "charts/sub/dashboard.json is in Git LFS")
}

func TestGitErrors(t *testing.T) {
	repo := newGitRepo(t)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	repo.tag("nightly")
	_, err := client().Load(t.Context(), repo.ref())
	wantError(t, err, source.ErrNotFound, "no tag such as 1.2.3")

	repo.tag("1.0.0")
	for want, ref := range map[string]source.Ref{
		"has no Chart.yaml":           {Chart: "app", Repo: repo.ref().Repo + "/typo"},
		`there is "app", not "x"`:     {Chart: "x", Repo: repo.ref().Repo},
		"`git ls-remote` can read it": {Chart: "app", Repo: "git+file://" + filepath.ToSlash(temp) + "/none"},
	} {
		_, err := client().Load(t.Context(), ref)
		wantError(t, err, nil, want)
	}

	c := client()
	listed := must(c.Resolve(t.Context(), repo.ref(), 1))
	repo.tag("1.0.0")
	_, err = c.Fetch(t.Context(), listed[0])
	wantError(t, err, source.ErrDigest, "the tag has moved")
	equal(t, "temporary folders", len(must(os.ReadDir(temp))), 0)
}

func TestGitOverHTTP(t *testing.T) {
	repo := newGitRepo(t)
	commit := repo.tag("1.0.0")
	repo.git("update-server-info")
	smart := &cgi.Handler{
		Path: must(exec.LookPath("git")),
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + repo.dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	for _, handler := range []http.Handler{smart, http.FileServer(http.Dir(repo.dir))} {
		server := testserver.New(t, handler)
		server.Inject(testserver.BasicAuth("me", "secret"))
		load := func(host string, logins map[string]oci.Login) (*source.Download, error) {
			c := client(func(o *source.Options) { o.Logins = logins })
			return c.Load(t.Context(), source.Ref{Chart: "app", Repo: "git+http://" + host + "/.git//deploy/chart"})
		}
		download := must(load("me:secret@"+server.Host, nil))
		equal(t, "commit", download.Commit, commit)
		equal(t, "location", download.Location, "git+"+server.URL+"/.git//deploy/chart#1.0.0")
		must(load(server.Host, map[string]oci.Login{server.Host: {Username: "me", Password: "secret"}}))
		_, err := load("me:wrong-secret@"+server.Host, nil)
		wantError(t, err, nil, "Authentication failed")

		// The login is for the server that redirects, and would be right at the other.
		redirecting := testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, server.URL+r.URL.RequestURI(), http.StatusFound)
		}))
		_, err = load("me:secret@"+redirecting.Host, nil)
		wantError(t, err, nil, "could not read Username")
	}
}
