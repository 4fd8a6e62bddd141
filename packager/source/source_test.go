package source_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func client(change ...func(*source.Options)) *source.Client {
	var opts source.Options
	opts.PlainHTTP, opts.Connection.Retry.Backoff = true, time.Microsecond
	opts.RepositoryConfig = os.DevNull
	for _, change := range change {
		change(&opts)
	}
	return must(source.NewClient(opts))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err, kind error, part string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v, want %v with %q", err, kind, part)
	} else if strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "\n") {
		t.Errorf("error shows a secret, or is not one line: %v", err)
	}
}

func wantLoad(t *testing.T, c *source.Client, ref source.Ref, want testserver.Chart) *source.Download {
	t.Helper()
	got, err := c.Load(t.Context(), ref)
	if err != nil {
		t.Fatalf("%+v: %v", ref, err)
	}
	equal(t, fmt.Sprintf("%+v", ref), []string{got.Name, got.Version, got.Digest},
		[]string{want.Name, want.Version, want.Digest()})
	return got
}

func serve(t *testing.T, site fstest.MapFS) *testserver.Server {
	return testserver.New(t, http.FileServerFS(site))
}

func editIndex(site fstest.MapFS, old, replacement string) fstest.MapFS {
	site["index.yaml"].Data = []byte(strings.ReplaceAll(string(site["index.yaml"].Data), old, replacement))
	return site
}

func folder(t *testing.T, site fstest.MapFS) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, site); err != nil {
		t.Fatal(err)
	}
	return dir
}

func repositoryConfig(t *testing.T, text string) string {
	return filepath.Join(folder(t, fstest.MapFS{"r.yaml": {Data: []byte(text)}}), "r.yaml")
}

func registry(t *testing.T, charts ...testserver.Chart) *testserver.Server {
	server := testserver.Registry(t)
	store := must(client().Registries().Destination(server.OCI("m")))
	for _, c := range charts {
		metadata := &chart.Metadata{Name: c.Name, Version: c.Version}
		artifact := must(oci.NewArtifact(oci.ChartContent{Metadata: metadata, Archive: c.Data}))
		must(store.Push(t.Context(), oci.PushOptions{}, artifact))
	}
	server.Forget()
	return server
}

func TestVersions(t *testing.T) {
	var charts []testserver.Chart
	digests := map[string]string{}
	for version := range strings.FieldsSeq("1.2 1.2.3+up9 1.2.3+up10 v1.3.0 1.10.0 2.0.0-rc.1 0.9.0 0.9.1") {
		charts = append(charts, testserver.NewChart(t, "app", version, nil))
		digests[version] = charts[len(charts)-1].Digest()
	}
	web, images := testserver.Repository(t, charts...), registry(t, charts...)
	for _, repo := range []string{web.URL, images.OCI("m"), folder(t, testserver.Site(charts...))} {
		c := client()
		for _, test := range []struct {
			version string
			devel   bool
			limit   int
			want    string
		}{
			{"", false, 1, "1.10.0"},
			{"", true, 1, "2.0.0-rc.1"},
			{"1.2", false, 0, "1.2"},
			{"1.2.0", false, 0, "1.2"},
			{"0.9", false, 0, "0.9.1 0.9.0"},
			{"1.3.0", false, 0, "v1.3.0"},
			{"v1.10.0", false, 0, "1.10.0"},
			{"1.2.3", false, 0, "1.2.3+up10"},
			{"1.2.3+up9", false, 0, "1.2.3+up9"},
			{"2.0.0-rc.1", false, 0, "2.0.0-rc.1"},
			{">=1.2.3", false, 0, "1.10.0 v1.3.0 1.2.3+up10 1.2.3+up9"},
			{">=1.0.0-0", false, 2, "2.0.0-rc.1 1.10.0"},
		} {
			var got []string
			ref := source.Ref{Chart: "app", Repo: repo, Version: test.version, Devel: test.devel}
			for _, found := range must(c.Resolve(t.Context(), ref, test.limit)) {
				got = append(got, found.Version)
				equal(t, "digest of "+found.Version, found.Digest, digests[found.Version])
			}
			equal(t, fmt.Sprintf("%+v in %s", test, repo), strings.Join(got, " "), test.want)
		}
		for _, version := range []string{"3", "1.2.3+up1"} {
			_, err := c.Resolve(t.Context(), source.Ref{Chart: "app", Repo: repo, Version: version}, 0)
			wantError(t, err, source.ErrNotFound, "its newest versions are 2.0.0-rc.1, 1.10.0, ")
		}
	}
	equal(t, "downloads", len(web.Requests(".tgz"))+len(images.Requests("/blobs/")), 0)
}

func TestEveryKindOfSource(t *testing.T) {
	old, app := testserver.NewChart(t, "app", "0.9.0", nil), testserver.NewChart(t, "app", "1.0.0+up1", nil)
	web, images, dir := testserver.Repository(t, old, app), registry(t, old, app), folder(t, testserver.Site(old, app))
	viaRegistry := serve(t, editIndex(testserver.Site(app), app.File(), images.OCI("m/app:1.0.0_up1")))
	config := repositoryConfig(t, "\ufeffrepositories:\r\n- name: up\r\n  url: "+web.URL)
	c := client(func(o *source.Options) { o.RepositoryConfig = config })

	_, manifest, _ := strings.Cut(wantLoad(t, c, source.Ref{Chart: images.OCI("m/app")}, app).Manifest, "@")
	for _, ref := range []source.Ref{
		{Chart: filepath.Join(dir, app.File()), Version: "^1"},
		{Chart: "app", Repo: "file://" + dir},
		{Chart: web.URL + "/" + app.File()},
		{Chart: "up/app"},
		{Chart: "app", Repo: viaRegistry.URL},
		{Chart: images.OCI("m/app:1.0.0+up1")},
		{Chart: images.OCI("m/app@" + manifest)},
		{Chart: images.OCI("m/app:1.0.0_up1@" + manifest)},
		{Chart: images.OCI("m/app"), Digest: manifest},
		{Chart: images.OCI("m/app"), Version: "1", Digest: app.Digest()},
	} {
		wantLoad(t, c, ref, app)
	}
	wantLoad(t, c, source.Ref{Chart: "up/app", Digest: old.Digest()}, old)
	_, err := c.Load(t.Context(), source.Ref{Chart: images.OCI("m/app:0.9.0@" + manifest)})
	wantError(t, err, source.ErrDigest, "is version 1.0.0+up1")
	equal(t, "host of an alias", source.Options{RepositoryConfig: config}.Host(source.Ref{Chart: "up/app"}), web.Host)
}

func TestFolderOfCharts(t *testing.T) {
	site := testserver.Site(testserver.NewChart(t, "app", "1.0.0", nil), testserver.NewChart(t, "bad", "1.0.0", nil))
	site["any-name/Chart.yaml"] = &fstest.MapFile{Data: []byte("apiVersion: v2\nname: app\nversion: 1.1.0\n")}
	site["bad-2.0.0.tgz"] = &fstest.MapFile{Data: []byte("cut off")}
	dir := folder(t, site)
	found := must(client().Load(t.Context(), source.Ref{Chart: "app", Repo: dir}))
	equal(t, "version", found.Version, "1.1.0")
	direct := must(client().Load(t.Context(), source.Ref{Chart: filepath.Join(dir, "any-name")}))
	equal(t, "digest", found.Digest, direct.Digest)
	_, err := client().Load(t.Context(), source.Ref{Chart: "bad", Repo: dir})
	wantError(t, err, nil, "bad-2.0.0.tgz")
}

func TestRepositoryAddresses(t *testing.T) {
	app := testserver.NewChart(t, "app", "1.0.0", nil)
	for _, address := range []string{app.File(), "./" + app.File(), "../a/" + app.File(), "/a/" + app.File()} {
		site := editIndex(testserver.Site(app), app.File(), address)
		server := testserver.New(t, http.StripPrefix("/a", http.FileServerFS(site)))
		c := client()
		wantLoad(t, c, source.Ref{Chart: "app", Repo: server.URL + "/a"}, app)
		wantLoad(t, c, source.Ref{Chart: "app", Repo: server.URL + "/a/"}, app)
		equal(t, "reads of the index", len(server.Requests("index.yaml")), 1)

		server.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			equal(t, "query of "+r.URL.Path, r.URL.RawQuery, "token=secret")
			next.ServeHTTP(w, r)
		})
		for _, suffix := range []string{"/a?token=secret", "/a/?token=secret"} {
			found := wantLoad(t, c, source.Ref{Chart: "app", Repo: server.URL + suffix}, app)
			equal(t, "location", found.Location, server.URL+"/a/"+app.File())
		}
	}
}

func TestIndexIsReadOnce(t *testing.T) {
	var charts []testserver.Chart
	for i := range 10 {
		charts = append(charts, testserver.NewChart(t, fmt.Sprint("app", i), "1.0.0", nil))
	}
	server, c := testserver.Repository(t, charts...), client()
	for _, chart := range charts[1:] {
		c.Want(source.Ref{Chart: chart.Name, Repo: server.URL})
	}
	var group sync.WaitGroup
	for _, chart := range charts[1:] {
		group.Go(func() { must(c.Load(t.Context(), source.Ref{Chart: chart.Name, Repo: server.URL})) })
	}
	group.Wait()
	equal(t, "reads of the index", len(server.Requests("index.yaml")), 1)
	wantLoad(t, c, source.Ref{Chart: "app0", Repo: server.URL}, charts[0])
}

func TestAwkwardServers(t *testing.T) {
	app := testserver.NewChart(t, "app", "1.0.0", nil)
	for name, fault := range map[string]testserver.Fault{
		"cut-off index":   testserver.First(2, testserver.CutOff),
		"cut-off archive": testserver.On("tgz", testserver.First(2, testserver.CutOff)),
		"labelled as gzip": testserver.On("tgz", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("Content-Encoding", "gzip")
			next.ServeHTTP(w, r)
		}),
		"flow style": testserver.On("index", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, urls: [%s]}]}", app.File())
		}),
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.Repository(t, app)
			server.Inject(fault)
			wantLoad(t, client(), source.Ref{Chart: "app", Repo: server.URL}, app)
		})
	}
}

func TestDigestMismatch(t *testing.T) {
	listed := testserver.NewChart(t, "app", "1.0.0", nil)
	served := testserver.NewChart(t, "app", "1.0.0", map[string]string{"x": "y"})
	site := testserver.Site(listed)
	site[listed.File()].Data = served.Data
	ref := source.Ref{Chart: "app", Repo: serve(t, site).URL, Version: "1.0.0"}
	_, err := client().Load(t.Context(), ref)
	wantError(t, err, source.ErrDigest, served.Digest())
	ref.Digest = listed.Digest()
	_, err = client().Load(t.Context(), ref)
	wantError(t, err, source.ErrDigest, "not the pinned")
	ref.Digest = served.Digest()
	wantLoad(t, client(), ref, served)
}

func TestLoginsStayHome(t *testing.T) {
	app := testserver.NewChart(t, "app", "1.0.0", nil)
	elsewhere := testserver.Repository(t, app)
	elsewhere.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		equal(t, "what reached the other server", r.Header.Get("Authorization")+r.URL.RawQuery+r.Referer(), "")
		next.ServeHTTP(w, r)
	})
	redirect := testserver.On("tgz", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
	})
	for _, base := range []string{"", elsewhere.URL + "/", "//" + elsewhere.Host + "/"} {
		address := base + app.File()
		files := http.FileServerFS(editIndex(testserver.Site(app), app.File(), address))
		home := testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			redirect(w, r, files)
		}))
		home.Inject(testserver.BasicAuth("me", "secret"))
		config := fmt.Sprintf("repositories: [{name: up, url: %q, username: me, password: secret}]", home.URL)

		_, err := client().Load(t.Context(), source.Ref{Chart: "app", Repo: home.URL + "?token=secret"})
		wantError(t, err, oci.ErrNoLogin, "helm repo add")
		withSecrets := "http://me:secret@" + home.Host + "?token=secret"
		for _, archive := range []*source.Download{
			wantLoad(t, client(), source.Ref{Chart: "app", Repo: withSecrets}, app),
			wantLoad(t, client(func(o *source.Options) {
				o.Logins = map[string]oci.Login{home.Host: {Username: "me", Password: "secret"}}
			}), source.Ref{Chart: "app", Repo: home.URL}, app),
			wantLoad(t, client(func(o *source.Options) {
				o.RepositoryConfig = repositoryConfig(t, config)
			}), source.Ref{Chart: "up/app"}, app),
		} {
			equal(t, "the location shows a secret", strings.Contains(archive.Location, "secret"), false)
		}
	}
}

func TestErrors(t *testing.T) {
	app, beta := testserver.NewChart(t, "app-operator", "1.0.0", nil), testserver.NewChart(t, "beta", "1.0.0-rc.1", nil)
	site := testserver.Site(app, beta)
	site["page/index.yaml"] = &fstest.MapFile{Data: []byte("<html>\n<p>Welcome</p>\n</html>")}
	web, images, dir := serve(t, site), registry(t, app), folder(t, site)
	secret := "http://me:secret@" + web.Host
	mislisted := serve(t, editIndex(testserver.Site(app), `"1.0.0"`, "2.0.0"))
	listsAFile := serve(t, editIndex(testserver.Site(app), app.File(), "file://"+dir+"/"+app.File()))
	for want, ref := range map[string]source.Ref{
		"did you mean app-operator?":                    {Chart: "app", Repo: secret},
		"it has app-operator, beta":                     {Chart: "zzz", Repo: dir},
		"check the name and the repository":             {Chart: images.OCI("m/zzz")},
		"only pre-releases, such as 1.0.0-rc.1":         {Chart: "beta", Repo: secret},
		"is not a version or a range":                   {Chart: "beta", Repo: secret, Version: "latest"},
		"nothing/index.yaml: not found; check":          {Chart: "app", Repo: secret + "/nothing?secret"},
		"not an index of charts":                        {Chart: "app", Repo: secret + "/page"},
		"gone.tgz: not found":                           {Chart: secret + "/gone.tgz?secret"},
		"the URL is not valid":                          {Chart: "app", Repo: "http://me:sec/secret@" + web.Host},
		"s3:// is not supported":                        {Chart: "app", Repo: "s3://bucket"},
		"write ALIAS/app":                               {Chart: "app"},
		"helm repo add up URL":                          {Chart: "up/app"},
		"no such file or folder; check the path":        {Chart: "app.yaml"},
		"not after an @":                                {Chart: "beta@1.0.0", Repo: dir},
		"leave its name off the address":                {Chart: "beta", Repo: images.OCI("m/beta")},
		"check the tag":                                 {Chart: images.OCI("m/zzz:1.0.0")},
		"./app: not found":                              {Chart: "./app"},
		"names no chart":                                {Chart: "oci://" + images.Host},
		"is version 1.0.0, not 2.0.0":                   {Chart: filepath.Join(dir, app.File()), Version: "2.0.0"},
		"64 hexadecimal digits":                         {Chart: "app", Repo: dir, Digest: "abc"},
		"index.yaml: ":                                  {Chart: filepath.Join(dir, "index.yaml")},
		`listed as "app-operator" "2.0.0" but holds "a`: {Chart: app.Name, Repo: mislisted.URL},
		"without an https://":                           {Chart: app.Name, Repo: listsAFile.URL},
	} {
		_, err := client().Load(t.Context(), ref)
		wantError(t, err, nil, want)
	}
}
