
// In Airflow, the page reloads itself when its task changes state or makes a new audit.
{
  const banner = document.getElementById("task");
  const address = new URL(location.href);
  address.searchParams.set("poll", "");
  const look = async () => {
    if (document.hidden) return;
    const answer = await fetch(address, { redirect: "manual" }).catch(() => null);
    document.getElementById("offline").hidden = Boolean(answer?.ok);
    if (answer?.ok && (await answer.text()) !== banner.dataset.version) location.reload();
  };
  setInterval(look, 3000);
  document.addEventListener("visibilitychange", look);
}
