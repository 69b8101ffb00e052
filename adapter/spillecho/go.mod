module github.com/spillway/spillway/adapter/spillecho

go 1.26.0

require (
	github.com/labstack/echo/v4 v4.11.4 // newest: v4.16.6
	github.com/spillway/spillway v0.0.0-20261231014114-6dce352bfc0d
)

require (
	github.com/labstack/gommon v0.4.2 // indirect
	github.com/mattn/go-colorable v0.1.13 // indirect
	github.com/mattn/go-isatty v0.0.20 // indirect
	github.com/valyala/bytebufferpool v1.0.0 // indirect
	github.com/valyala/fasttemplate v1.2.2 // indirect
	golang.org/x/crypto v0.17.0 // indirect
	golang.org/x/net v0.19.0 // indirect
	golang.org/x/sys v0.22.0 // indirect
	golang.org/x/text v0.16.0 // indirect
)

replace github.com/spillway/spillway => ../..
