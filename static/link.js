// Spends a one-time link without a click. A page that the browser only loaded ahead of time waits until it is shown.
const submit = () => document.getElementById("link").submit();
if (document.prerendering) document.addEventListener("prerenderingchange", submit, { once: true });
else submit();
